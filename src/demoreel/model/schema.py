"""List the fields of a dataset, and which of them make up its action and its state."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from demoreel.model.embodiment import Group, joined_groups, reference_for
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role


@dataclass(frozen=True)
class Vector:
    """These fields, flattened and joined in this order, give the action or the state."""

    parts: tuple[str, ...]
    chosen_by_user: bool = False


class Schema(Mapping[str, Field]):
    """A schema maps names to fields. `vectors` has `Role.ACTION` and `Role.STATE` where known."""

    def __init__(
        self, fields: Iterable[Field], vectors: Mapping[Role, Vector] | None = None
    ) -> None:
        self._fields = {field.name: field for field in fields}
        self.vectors: Mapping[Role, Vector] = dict(vectors or {})

    def __getitem__(self, name: str) -> Field:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"Schema({list(self.values())!r}, {self.vectors!r})"

    def with_role(self, role: Role) -> list[Field]:
        return [field for field in self.values() if field.role is role]

    def parts(self, role: Role) -> list[Field]:
        """Return the fields that make up the action or the state, in order."""
        vector = self.vectors.get(role)
        return [self[name] for name in vector.parts] if vector else []

    def groups(self, role: Role) -> tuple[Group, ...]:
        """Return the groups of the action or the state, with their spans in the joined vector."""
        return joined_groups([(part.groups, part.size) for part in self.parts(role)])

    def state_fields(self) -> list[Field]:
        """Return the parts of the state, and then the other fields that have its role."""
        action = self.parts(Role.ACTION)
        others = [field for field in self.with_role(Role.STATE) if field not in action]
        return list(dict.fromkeys([*self.parts(Role.STATE), *others]))

    def reference(self, group: Group) -> tuple[Field, Group] | None:
        """Return the state's field and group that measure what an action's group commands."""
        fields = [*self.state_fields(), *(self.values() if group.reference else ())]
        state = [(field, other) for field in fields for other in field.groups]
        found = reference_for(group, (other for _, other in state))
        return next((pair for pair in state if pair[1] is found), None)

    def with_fields(self, fields: Iterable[Field]) -> Schema:
        """Return the schema with these fields replaced or added, and the same vectors."""
        return Schema([*self.values(), *fields], self.vectors)

    def ending_in(self, name: str) -> list[Field]:
        return [field for field in self.values() if field.name.endswith((f"/{name}", f".{name}"))]

    def find(self, name: str, role: Role | None = None) -> Field:
        """Return the field of that name, or the only one that ends in it: `image` for `obs/image`.

        Among several endings, the fields with `role` come first.
        """
        if name in self:
            return self[name]
        endings = self.ending_in(name)
        matches = [field for field in endings if field.role is role] or endings
        if len(matches) == 1:
            return matches[0]
        offered = matches or [f for f in self.values() if f.role is role] or self.values()
        choices = ", ".join(field.name for field in offered)
        problem = "names several fields" if matches else "is not a field"
        raise UsageError(f"{name!r} {problem}. Choose from: {choices}.")


def can_join(field: Field) -> bool:
    """Tell whether a field can be part of a vector: it has numbers of one size in every episode."""
    return not (field.is_text or field.varies or field.optional or field.encoded) and field.size > 0
