"""What the features share that decode one file for each row."""

from rowfeed.schema.faults import Fault, FaultMessage

SKIP = 'on_error="skip" to leave such files out.'


class OneFile:
    """A base to put before `Feature`. The column `name` holds the files, or their paths."""

    name: str

    @property
    def columns(self) -> list[str]:
        return [self.name]

    @property
    def media_columns(self) -> list[str]:
        return [self.name]

    def message(self, fault: Fault, column: str) -> FaultMessage:
        return FaultMessage(fault.text, SKIP, None if fault.path else column)
