import time
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, func, insert, select, update

from storage.tables import PersonaRow, PersonaVersionRow


@dataclass(frozen=True)
class PersonaVersion:
    id: int
    persona_id: int
    slug: str
    number: int
    name: str
    document: str


_VERSIONS = (
    select(
        PersonaVersionRow.id,
        PersonaRow.id,
        PersonaRow.slug,
        PersonaVersionRow.number,
        PersonaVersionRow.name,
        PersonaVersionRow.document,
    )
    .join(PersonaRow)
    .order_by(PersonaVersionRow.number.desc())
    .limit(1)
)
_LATEST = _VERSIONS.where(PersonaRow.id == bindparam("persona"))


@dataclass(frozen=True)
class Personas:
    """A version is never changed or deleted, because replies are scored against the one that spoke."""

    sql: Connection

    def listed(self) -> dict[str, int]:
        """Ids by slug, oldest first."""
        rows = self.sql.execute(select(PersonaRow.slug, PersonaRow.id).where(PersonaRow.listed).order_by("id"))
        return {slug: persona_id for slug, persona_id in rows}

    def newest_listed(self) -> list[tuple[str, str, int, float]]:
        """The slug of each, with the name, id and time of its latest version. No document is read."""
        newest = select(func.max(PersonaVersionRow.id)).group_by(PersonaVersionRow.persona_id)
        query = select(PersonaRow.slug, PersonaVersionRow.name, PersonaVersionRow.id, PersonaVersionRow.created_at)
        query = query.join(PersonaRow).where(PersonaRow.listed, PersonaVersionRow.id.in_(newest))
        return list(self.sql.execute(query.order_by(PersonaRow.id)))

    def id_of(self, slug: str) -> int | None:
        return self.sql.scalar(select(PersonaRow.id).where(PersonaRow.slug == slug))

    def latest(self, persona_id: int) -> PersonaVersion:
        return PersonaVersion(*self.sql.execute(_LATEST, {"persona": persona_id}).one())

    def numbered(self, persona_id: int, number: int) -> PersonaVersion | None:
        query = _VERSIONS.where(PersonaRow.id == persona_id, PersonaVersionRow.number == number)
        row = self.sql.execute(query).first()
        return PersonaVersion(*row) if row else None

    def history(self, persona_id: int, limit: int) -> list[tuple[int, float]]:
        """The numbers and times of its latest versions, newest first."""
        query = select(PersonaVersionRow.number, PersonaVersionRow.created_at).filter_by(persona_id=persona_id)
        return list(self.sql.execute(query.order_by(PersonaVersionRow.number.desc()).limit(limit)))

    def with_avatars(self) -> set[int]:
        """Versions' ids."""
        return set(self.sql.scalars(select(PersonaVersionRow.id).where(PersonaVersionRow.avatar.is_not(None))))

    def version(self, version_id: int) -> PersonaVersion:
        return PersonaVersion(*self.sql.execute(_VERSIONS.where(PersonaVersionRow.id == version_id)).one())

    def avatar(self, version_id: int) -> bytes | None:
        return self.sql.scalar(select(PersonaVersionRow.avatar).where(PersonaVersionRow.id == version_id))

    def add_version(
        self, slug: str, name: str, document: str, avatar: bytes | None, *, listed: bool = True
    ) -> PersonaVersion:
        """The next version of `slug`, or the first of a new persona."""
        if persona_id := self.id_of(slug):
            number = self.latest(persona_id).number + 1
        else:
            persona = insert(PersonaRow).values(slug=slug, listed=listed)
            persona_id, number = self.sql.execute(persona.returning(PersonaRow.id)).scalar_one(), 1
        version = insert(PersonaVersionRow).values(persona_id=persona_id, number=number, created_at=time.time())
        self.sql.execute(version.values(name=name, document=document, avatar=avatar))
        return self.latest(persona_id)

    def retire(self, persona_id: int) -> None:
        """Take it off the list and free its slug."""
        freed = PersonaRow.slug + f"#{persona_id}"
        self.sql.execute(update(PersonaRow).filter_by(id=persona_id).values(slug=freed, listed=False))
