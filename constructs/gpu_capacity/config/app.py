"""A whole CDK app."""

import gc
import importlib
import json
import os
import sys
from typing import TYPE_CHECKING

from gpu_capacity.config import warm_up
from gpu_capacity_runtime.settings import InputError

if TYPE_CHECKING:
    from gpu_capacity.config.load import Config


def synth_config() -> None:
    """A whole app.py: synthesize the config, or say what is wrong with it and exit with 2.

    For speed, its cdk.out has no tree.json, stack traces or cdk-nag acknowledgements. `add_stacks` in an app
    of your own gives the same templates with all three.
    """
    gc.disable()  # collecting among CDK's classes takes a fifth of the time, and frees next to nothing
    try:
        _synth()
    except InputError as error:
        print(error, file=sys.stderr)
        raise SystemExit(2) from None
    finally:
        gc.freeze()
        gc.enable()


def _synth() -> None:
    warm_up.skip_type_checks()
    # Where the CDK CLI puts the context, unless that is very large. Only the app knows for sure.
    expected = json.loads(os.environ.get("CDK_CONTEXT_JSON") or "{}").get("config")
    with warm_up.second_thread() as meanwhile:
        early = meanwhile.submit(_load, expected)
        meanwhile.submit(_prepare_asset)
        meanwhile.submit(lambda: warm_up.load_ours(early.result().topics()))
        from gpu_capacity.core.lean import lean_app  # imports CDK: mostly waiting for Node to start

        meanwhile.submit(lambda: warm_up.load_in_python(early.result().topics()))
        app = lean_app()
        named = app.node.try_get_context("config")
        config = (early if named == expected else meanwhile.submit(_load, named)).result()
        warm_up.load_in_node(config.topics(), app)
    from gpu_capacity.config.stacks import build_stacks
    from gpu_capacity.core.findings import without_nag

    with without_nag():
        build_stacks(app, config)
    app.synth()


def _load(named: object) -> "Config":
    from gpu_capacity.config.load import config_named, load_config

    return load_config(config_named(named))


def _prepare_asset() -> None:
    importlib.import_module("gpu_capacity.core.asset").runtime_asset()
