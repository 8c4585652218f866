"""The ladder of stages that each method climbs."""

from anytimerec.training.local import LocalStage
from anytimerec.training.pairs import PairStage
from anytimerec.training.rows import JaccardStage, SlimStage, TogetherStage
from anytimerec.training.rungs import FavouredLocalStage, TunedSlimStage
from anytimerec.training.stage import Ladder
from anytimerec.training.trending import TrendingStage
from anytimerec.training.tuning import TuningStage

# What `Recommend` needs, which is all that an evaluation builds.
LADDERS: dict[str, Ladder] = {
    "auto": [TrendingStage, JaccardStage, TunedSlimStage, FavouredLocalStage, TuningStage],
    "bestsellers": [],
    "trending": [TrendingStage],
    "jaccard-arbitrary": [PairStage],
    "jaccard-popular": [PairStage],
    "jaccard-lsh": [PairStage],
    "slim": [JaccardStage, SlimStage],
    "lsme": [JaccardStage, LocalStage],
    "mra-borda": [JaccardStage, LocalStage],
    "mra-score": [JaccardStage, LocalStage],
}


def service_ladder(method: str) -> Ladder:
    """Add what the other queries need: trending bestsellers, similar items, and items bought together."""
    ladder = LADDERS[method]
    names = {stage.name for stage in ladder}
    first: Ladder = [stage for stage in (TrendingStage,) if stage.name not in names]
    return first + ladder + [stage for stage in (JaccardStage, TogetherStage) if stage.name not in names]
