"""Make one read durable. This is the only place that moves a position."""

from aiokafka import AIOKafkaProducer

from anytimerec.ingest import dead_letters
from anytimerec.ingest.intake import Intake
from anytimerec.ingest.reader import Stretch
from anytimerec.ingest.settings import DEAD_LETTERS, KafkaSettings
from anytimerec.store import offsets
from anytimerec.store.database import Database
from anytimerec.store.offsets import Position


class Checkpoint:
    """Three steps, in this order. If one fails, no position has moved, and the records are read again."""

    def __init__(self, database: Database, settings: KafkaSettings, stretches: list[Stretch]) -> None:
        """1. Sort the records, without holding a lock. They come from topics, or in a replay from dead letters."""
        self.intake = Intake(database)
        self._database = database
        self._moves: list[tuple[Position, Position, int]] = []
        topics = {topic.name: topic for topic in settings.topics}
        for start, end, records in stretches:
            known = len(self.intake.dead_letters)
            if start.topic in topics:
                self.intake.add(topics[start.topic], records)
            else:
                originals = [dead_letters.unwrap(letter).record for letter in records]
                self.intake.add(topics[start.topic.removesuffix(DEAD_LETTERS)], originals, is_replay=True)
                known += len(records)
                end = end._replace(lag_records=0, lost_records=0)  # letters may wait, and expire, with no alarm
            self._moves.append((start, end, len(self.intake.dead_letters) - known))

    async def send_dead_letters(self, producer: AIOKafkaProducer) -> None:
        """2. A failure after this step sends a letter twice, and never loses it."""
        letters = self.intake.dead_letters
        for topic in {letter.record.topic for letter in letters}:
            await dead_letters.send(producer, topic, [letter for letter in letters if letter.record.topic == topic])

    def commit(self) -> None:
        """3. Write positions and state together. Positions go first, so that a fenced owner does no needless work."""
        with self._database.transaction():
            for start, end, letters_gained in sorted(self._moves):
                offsets.move(self._database, start, end, letters_gained)
            self.intake.write()
