"""What a deploy records for the processes that it uploads."""

from sqlalchemy import Column, Table, Text

from paceline.store.schema.base import metadata, required

# An older release keeps its row, since its instances still start during an upgrade or a rollback.
task_outlines = Table(
    "task_outlines", metadata, Column("upload", Text, primary_key=True), required("tasks", Text)
)
