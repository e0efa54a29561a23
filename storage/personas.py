import time
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from storage.models import PersonaRow, PersonaVersionRow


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


@dataclass(frozen=True)
class Personas:
    """A version is never changed or deleted, because replies are scored against the one that spoke."""

    session: Session

    def listed(self) -> dict[str, int]:
        """Ids by slug, oldest first."""
        rows = self.session.execute(select(PersonaRow.slug, PersonaRow.id).where(PersonaRow.listed).order_by("id"))
        return {slug: persona_id for slug, persona_id in rows}

    def id_of(self, slug: str) -> int | None:
        return self.session.scalar(select(PersonaRow.id).where(PersonaRow.slug == slug))

    def latest(self, persona_id: int) -> PersonaVersion:
        return PersonaVersion(*self.session.execute(_VERSIONS.where(PersonaRow.id == persona_id)).one())

    def numbered(self, persona_id: int, number: int) -> PersonaVersion | None:
        query = _VERSIONS.where(PersonaRow.id == persona_id, PersonaVersionRow.number == number)
        row = self.session.execute(query).first()
        return PersonaVersion(*row) if row else None

    def version(self, version_id: int) -> PersonaVersion:
        return PersonaVersion(*self.session.execute(_VERSIONS.where(PersonaVersionRow.id == version_id)).one())

    def avatar(self, version_id: int) -> bytes | None:
        return self.session.scalar(select(PersonaVersionRow.avatar).where(PersonaVersionRow.id == version_id))

    def add_version(
        self, slug: str, name: str, document: str, avatar: bytes | None, *, listed: bool = True
    ) -> PersonaVersion:
        """The next version of `slug`, or the first of a new persona."""
        if persona_id := self.id_of(slug):
            number = self.latest(persona_id).number + 1
        else:
            persona = PersonaRow(slug=slug, listed=listed)
            self.session.add(persona)
            self.session.flush()
            persona_id, number = persona.id, 1
        self.session.add(
            PersonaVersionRow(
                persona_id=persona_id,
                number=number,
                name=name,
                document=document,
                avatar=avatar,
                created_at=time.time(),
            )
        )
        return self.latest(persona_id)

    def retire(self, persona_id: int) -> None:
        """Take it off the list and free its slug."""
        row = self.session.get_one(PersonaRow, persona_id)
        row.slug, row.listed = f"{row.slug}#{row.id}", False
