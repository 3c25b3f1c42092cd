"""The files that a project came from. Its results must not destroy them, and its page names them."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ibcc.errors import InputError
from ibcc.project.anonymise import redact_command
from ibcc.project.folder import Folder, Stamps
from ibcc.project.inputs import paths_in
from ibcc.project.task import ATTACHED, as_words, settings_in, without

if TYPE_CHECKING:
    from ibcc.report.blocks import Run

# The page's commands set these themselves.
_SET_BY_PAGE = ("method", "cut", "positive", "report")


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """A project's input files, and the saved models that it was loaded from or saved as."""

    labels: Sequence[Path] = ()
    """The files on which `ibcc fit` gives the same results. After an update there are none."""
    opened: Sequence[object] = ()
    """The saved results that it was opened from, and the words that chose tasks among them."""
    gold: Sequence[Path] = ()
    attached: Mapping[str, Path] = field(default_factory=dict)
    """The files that options name, by option."""
    other_inputs: Sequence[Path] = ()
    models: Stamps = field(default_factory=dict)
    """Each as it was when last seen, so that another run's change is noticed."""
    named_models: frozenset[Path] = frozenset()
    """Those of the models that know the workers' names."""

    @property
    def inputs(self) -> list[Path]:
        return [*self.labels, *self.gold, *self.attached.values(), *self.other_inputs]

    def with_options(self, options: Mapping[str, Any]) -> Self:
        files = {name: path for name in ATTACHED for path in paths_in(options.get(name))}
        return replace(self, attached={**self.attached, **files})

    def after_update(self, labels: Any, gold: Any) -> Self:
        every = [*self.inputs, *paths_in(labels)]
        return replace(self, labels=(), opened=(), gold=[*self.gold, *paths_in(gold)], other_inputs=every)

    def with_models(self, models: Stamps, anonymous: bool) -> Self:
        """Once these models have been loaded or saved."""
        earlier = {path: stamp for path, stamp in self.models.items() if path.exists()}
        named = self.named_models if anonymous else self.named_models.union(models)
        return replace(self, models=earlier | models, named_models=named)

    def refuse_losses(self, target: Folder, anonymous: bool) -> None:
        """Writing over a project's own folder must lose neither its other models nor the workers' names."""
        if anonymous:
            target.refuse_names_within()
        there = {path.resolve() for path in target.models()}
        if there & self.models.keys() and there - self.models.keys():
            raise InputError(
                f"{target.path} holds other models too, which would be lost. Give that folder as the model."
            )
        if there & self.named_models and anonymous:
            raise InputError(
                "With --anonymise, the model that knows the workers' names would be replaced by one that does not. "
                "Choose another --out."
            )

    def run(self, options: Mapping[str, Any], target: Folder, command: Sequence[str] | None) -> "Run":
        """What the page says of a run with these options, and builds its commands from."""
        from ibcc.report.blocks import Run

        def shown(words: Sequence[object]) -> list[str]:
            texts = list(map(str, words))
            return redact_command(texts, self.inputs) if options.get("anonymise") else texts

        words = as_words({**without(options, _SET_BY_PAGE), **self.attached})
        return Run(
            command=None if command is None else shlex.join(["ibcc", *shown(command)]),
            suffix=settings_in(options).format,
            out=shown([target.path])[0],
            labels=shown([*self.labels, *words]) if self.labels else [],
            saved=shown(self.opened),
            gold=shown(["--gold", self.gold[-1]]) if self.gold else [],
        )
