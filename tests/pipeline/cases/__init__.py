"""Models at the edges of the pipeline rules and their fixes, each with the findings and the fix that it must get."""

from .computed import COMPUTED
from .derived import DERIVED
from .hazards import HAZARDS
from .loops import LOOPS
from .reported import REPORTED
from .signatures import SIGNATURES
from .wrapped import WRAPPED

CASES = WRAPPED | SIGNATURES | DERIVED | COMPUTED | LOOPS | HAZARDS | REPORTED
