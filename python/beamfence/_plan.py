"""`check`."""

import base64
import functools
import html
import os
from typing import Unpack

from ._errors import ConfigError
from ._recipe import Config, Options, Recipe
from ._session import Session


class Plan:
    """A valid pipeline. It prints as `beamfence check` does, and a notebook draws its graph."""

    def __init__(self, text: str, recipe: Recipe) -> None:
        self._text, self._recipe = text.rstrip(), recipe

    @functools.cached_property
    def svg(self) -> str:
        """The modules and the inserted copies, as `beamfence graph` draws them."""
        with Session(self._recipe.objects) as session, session.translating():
            return session.core.graph(self._recipe.json())

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        # As an image, its styles stay out of the notebook's.
        image = "data:image/svg+xml;base64," + base64.b64encode(self.svg.encode()).decode()
        return f'<pre>{html.escape(self._text)}</pre><img alt="The plan" src="{image}">'


def check(config: Config, *, compile: str | None = None, **options: Unpack[Options]) -> Plan:
    """Validates a pipeline, and runs nothing. `compile="sm_90"` also compiles its kernels."""
    arch = None if compile is None else str(compile).removeprefix("sm_")
    if arch is not None and not arch.isdecimal():
        raise ConfigError(f"`compile` must be an architecture such as sm_90, not {compile}")
    recipe = Recipe.of(config, options)
    with Session(recipe.objects) as session, session.translating():
        text = session.core.check(recipe.json(), None if arch is None else int(arch))
    # The graph may be drawn from another working directory.
    recipe.folder = os.getcwd()
    return Plan(text, recipe)
