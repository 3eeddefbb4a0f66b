"""One catalog on its way through a run."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ..kube.errors import Failure
from ..kube.resources import Obj, Ref
from .health.diagnosis import Diagnosis
from .model import ADDRESS, Catalog
from .modes import OLM, STANDALONE
from .planning.pod import Settings, remembered_settings
from .scope import Scope


class Health(NamedTuple):
    diagnosis: Diagnosis | None = None  # None while the wanted version serves.
    pod: Obj | None = None  # The pod that was judged.
    answering: bool = False  # Some version serves.
    draining: bool = False  # A version that is on its way out still answers.
    endpoint: tuple[str, str, int] | None = None  # The namespace, pod and port that serve.


@dataclass(eq=False)
class Job:
    catalog: Catalog
    scope: Scope
    mode: str = ""
    settings: Settings = field(default_factory=Settings)
    on_conflict: str = "fail"
    content: Obj | None = None  # The ConfigMap's manifest, if the task gives one.
    content_digest: str = ""

    problem: Failure | None = None  # Ends the work on this catalog.
    written: set[Ref] = field(default_factory=set)
    new_digest: bool = False  # A poll found that the tag has moved.
    polled_at: str = ""
    earlier_olm_message: str = ""  # OLM's complaint about the version that this run replaced.
    health: Health = field(default_factory=Health)
    packages: list[str] | None = None

    @property
    def source(self) -> Obj | None:
        return self.scope.get(self.catalog.ref)

    @property
    def runs_here(self) -> bool:
        """Whether the registry is a Deployment of ours."""
        return self.mode != OLM and self.catalog.source_type != ADDRESS

    def settings_from(self, options: Obj, *, remembering: bool) -> Settings:
        """The task's, then, if `remembering`, those that the registry was last given, then the defaults."""
        remembered = remembered_settings(self.scope.get(self.catalog.deployment)) if remembering else {}
        settings = Settings()._asdict()
        for name, default in settings.items():
            candidates = (options.get(name), remembered.get(name), default)
            settings[name] = next(value for value in candidates if type(value) is type(default))
        return Settings(**settings)

    @property
    def keeps_status(self) -> bool:
        return self.mode == STANDALONE and self.source is not None
