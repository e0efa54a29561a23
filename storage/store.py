from sqlalchemy import Connection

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
    """Every repository, within one transaction. They take and return plain values, never rows.

    Statements that every turn runs are built once, at the top of their module: building one costs more than running it.
    """

    def __init__(self, sql: Connection) -> None:
        self.state = State(sql)
        self.users = Users(sql)
        self.chats = Chats(sql)
        self.personas = Personas(sql)
        self.conversations = Conversations(sql)
        self.memories = Memories(sql)
        self.replies = Replies(sql)
        self.figures = Figures(sql)
        self.inbox = Inbox(sql)
        self.outbox = Outbox(sql)
        self.personal_data = PersonalData(sql)
