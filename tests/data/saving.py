import json
from dataclasses import asdict

from tsgraft.core.task import Task


def saved(table):
    """The table's schema, as a saved model gives it back."""
    return Task.from_json(json.loads(json.dumps(asdict(Task(table.schema, 1, 1))))).schema
