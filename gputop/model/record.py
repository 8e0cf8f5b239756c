"""The base of the model's classes: frozen dataclasses whose fields are given by keyword.

They share these methods. `dataclass` would write and compile a set for each class, which takes a tenth of a snapshot's
time, and its frozen `__init__` is slow enough to show with hundreds of processes a second.
"""

import dataclasses
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda cls: cls


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(dataclasses.field,))
class Record:
    __dataclass_fields__: ClassVar[dict[str, Any]]
    _defaults: ClassVar[dict[str, Any]]
    _required: ClassVar[frozenset[str]]
    _made_anew: ClassVar[list[Any]]

    def __init_subclass__(cls) -> None:
        if not cls.__module__.startswith(__package__):  # a user's own class may yet be made a dataclass
            return
        dataclasses.dataclass(cls, init=False, repr=False, eq=False, match_args=False, frozen=True, kw_only=True)
        fields = dataclasses.fields(cls)
        cls._defaults = {field.name: field.default for field in fields}
        cls._made_anew = [field for field in fields if field.default_factory is not dataclasses.MISSING]
        cls._required = frozenset(f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING)

    def __init__(self, **values: Any) -> None:
        attributes = self._defaults | values
        if len(attributes) > len(self._defaults) or not values.keys() >= self._required:
            unknown, missing = sorted(values.keys() - self._defaults), sorted(self._required - values.keys())
            raise TypeError(f"{type(self).__name__} has no {unknown}, or lacks {missing}")
        for field in self._made_anew:
            if field.name not in values:
                attributes[field.name] = field.default_factory()
        vars(self).update(attributes.items())  # by items, so that all instances share one table of keys
        self.__post_init__()

    def __post_init__(self) -> None:
        """The JSON reader calls this too."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self._defaults)})"

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return all(getattr(self, name) == getattr(other, name) for name in self._defaults)

    def __hash__(self) -> int:
        return hash(tuple(getattr(self, field.name) for field in dataclasses.fields(self) if field.hash is not False))
