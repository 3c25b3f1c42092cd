"""A confusion matrix in words."""

import numpy as np

from ibcc.crowd.view import CrowdView
from ibcc.models.base import best_class

# Answers that depend less than this on the class, on a scale from 0 to 1, pay no regard to the item.
_LEAST_RESPONSE = 0.12
# Each word holds from the accuracy that is printed as 95%, 75% and 55%.
_GRADES = ((0.945, "nearly always"), (0.745, "usually"), (0.545, "often"), (-1, "only sometimes"))


def describe(matrix: np.ndarray, view: CrowdView) -> str:
    """How workers with this (classes, answers) matrix behave, at the class shares of the view's items."""
    usage = view.shares @ matrix
    says = matrix @ view.agreement.T
    # The most that one class's answers differ from the worker's answers overall, against what is possible.
    response = view.shares @ np.abs(matrix - usage).sum(axis=1) / 2 / max(1 - view.shares @ view.shares, 1e-9)
    if len(view.classes) < 2 or (response < _LEAST_RESPONSE and usage.max() >= 0.9):
        return f'nearly always answers "{view.labels.answers[usage.argmax()]}"'
    mistakes = says * (1 - np.eye(len(says)))
    # With many classes, a few workers' noise alone looks like a response.
    above_chance = view.shares @ (says.diagonal() - view.shares @ says)
    if response < _LEAST_RESPONSE or (len(says) > 3 and above_chance < 0.1 and says.max() < 0.4):
        return "answers with little regard to the item, as if guessing"
    if (mistakes > 0.5).any(axis=0).sum() >= 2:
        return f"swaps classes: {_commonest_mistake(mistakes, view)}"
    phrases = [_leaning(says, view)]
    if len(view.classes) > 2 and _weightiest(mistakes, view)[0] >= 0.1:
        phrases.append(_commonest_mistake(mistakes, view))
    return "; ".join(phrases + _use_of_scale(usage, view))


def _leaning(says: np.ndarray, view: CrowdView) -> str:
    """Which class is named too seldom or too often or, if none is, how often the answer is right."""
    shares, rates = view.shares, view.shares @ says
    accuracy = shares @ says.diagonal()
    # Of two classes, the rarer is what a project looks for.
    focus = int(shares[0] >= shares[1] - 0.1) if len(shares) == 2 else int((rates - shares).argmax())
    name, found = f'"{view.classes[focus]}"', says[focus, focus]
    right = shares[focus] * found / max(rates[focus], 1e-12)
    false_alarms = (rates[focus] - shares[focus] * found) / (1 - shares[focus])
    usual = shares @ view.pooled @ view.agreement[focus]
    if len(shares) == 2 and rates[focus] < 0.75 * shares[focus] * rates.sum():
        verdict = "and is right when it does" if right >= 0.8 else "yet is often wrong when it does"
        return f"rarely says {name}, {verdict} ({right:.0%} right; finds {found:.0%})"
    if rates[focus] - shares[focus] > 0.1 and (false_alarms > 0.4 or rates[focus] > 1.15 * usual):
        return f"readily says {name} ({right:.0%} right; finds {found:.0%})"
    return f"is {next(word for least, word in _GRADES if accuracy >= least)} right ({accuracy:.0%})"


def _commonest_mistake(mistakes: np.ndarray, view: CrowdView) -> str:
    rate, true, said = _weightiest(mistakes, view)
    return f'says "{view.classes[said]}" for "{view.classes[true]}" {rate:.0%} of the time'


def _weightiest(mistakes: np.ndarray, view: CrowdView) -> tuple[float, int, int]:
    """The rate, class and answer of the main mistake. Rare classes count for less."""
    weighted = np.sqrt(view.shares)[:, None] * mistakes
    true, said = divmod(int(best_class(weighted.reshape(1, -1))[0]), len(mistakes))
    return mistakes[true, said], true, said


def _use_of_scale(usage: np.ndarray, view: CrowdView) -> list[str]:
    """What is unusual in the use of answers, where there are more of them than classes."""
    answers, usual = view.labels.answers, view.shares @ view.pooled
    if len(answers) <= len(view.classes):
        return []
    most, least = (usage - usual).argmax(), np.where(usual > 0.05, usage / usual, np.inf).argmin()
    if usage[most] > max(2 * usual[most], usual[most] + 0.15):
        return [f'favours the answer "{answers[most]}" ({usage[most]:.0%} of its answers)']
    return [f'hardly ever answers "{answers[least]}"'] if usage[least] < 0.25 * usual[least] else []
