from sqlalchemy.orm import Session

from storage.chats import Chats
from storage.conversations import Conversations
from storage.figures import Figures
from storage.memories import Memories
from storage.personal_data import PersonalData
from storage.personas import Personas
from storage.queues import Inbox, Outbox
from storage.replies import Replies
from storage.state import State
from storage.users import Users


class Store:
    """Every repository, within one transaction. They take and return plain values, never rows."""

    def __init__(self, session: Session) -> None:
        self.state = State(session)
        self.users = Users(session)
        self.chats = Chats(session)
        self.personas = Personas(session)
        self.conversations = Conversations(session)
        self.memories = Memories(session)
        self.replies = Replies(session)
        self.figures = Figures(session)
        self.inbox = Inbox(session)
        self.outbox = Outbox(session)
        self.personal_data = PersonalData(session)
