"""Imports aiogram so that each of its models is built on first use. Import this before aiogram.

aiogram builds all of its several hundred models when it is imported, and a bot uses a few.
"""

import re
import sys
from importlib import import_module
from typing import Any

from pydantic import BaseModel


def _import_aiogram_with_deferred_models() -> None:
    """Imports aiogram without building its models. If it is imported already, nothing changes.

    This relies on aiogram's insides: `aiogram.types` ends by calling `model_rebuild` on each model,
    with the names that its annotations refer to. Here that call only puts those names into the
    model's module, where pydantic finds them when it builds that model or one that contains it.
    """
    original = vars(BaseModel)["model_rebuild"]

    def base_model() -> Any:
        """Returns the class that all of aiogram's types and methods inherit from."""
        return sys.modules["aiogram.client.context_controller"].BotContextController

    def build_with_first_instance(model: type[BaseModel]) -> None:
        """Builds the model even if it is only ever validated as a field of another, since pydantic
        cannot serialise an instance of an unbuilt model where the declared type is `Any`."""
        post_init = model.model_post_init

        def build(self: BaseModel, context: Any, /) -> None:
            type(self).model_rebuild()  # This returns at once if the model is built.
            post_init(self, context)

        model.model_post_init = build  # type: ignore[method-assign]

    def build_parents(subclass: type[BaseModel], /, **options: Any) -> None:
        """Builds the models that another package subclasses, whose module lacks their names."""
        super(base_model(), subclass).__init_subclass__(**options)
        if not subclass.__module__.startswith("aiogram."):
            for parent in subclass.__bases__:
                if issubclass(parent, BaseModel) and parent.__module__.startswith("aiogram."):
                    parent.model_rebuild()

    def defer(model: type[BaseModel], /, **options: Any) -> Any:
        names = options.get("_types_namespace")
        if not (names and model.__module__.startswith("aiogram.types.")):
            return original.__func__(model, **options)
        annotations = [field.annotation for field in model.model_fields.values()]
        for word in names.keys() & re.findall(r"\w+", str(annotations)):
            vars(sys.modules[model.__module__]).setdefault(word, names[word])
        build_with_first_instance(model)
        if not (base := base_model()).model_config.get("defer_build"):
            base.model_config["defer_build"] = True  # for the API's methods, which come next
            base.__init_subclass__ = classmethod(build_parents)
            build_with_first_instance(base)
        return None

    BaseModel.model_rebuild = classmethod(defer)  # type: ignore[method-assign, assignment]
    try:
        import_module("aiogram")
    finally:
        BaseModel.model_rebuild = original  # type: ignore[method-assign]


_import_aiogram_with_deferred_models()
