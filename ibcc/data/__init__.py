"""Labels, questions and gold, and the simulator."""
