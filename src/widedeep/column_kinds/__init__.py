"""The kinds of feature column. Importing this package loads NumPy only."""

from widedeep.column_kinds.base import Column
from widedeep.column_kinds.bucketized import Bucketized
from widedeep.column_kinds.crossed import Crossed
from widedeep.column_kinds.date_part import DatePart
from widedeep.column_kinds.hashed import Hashed
from widedeep.column_kinds.identity import Identity
from widedeep.column_kinds.numeric import Numeric
from widedeep.column_kinds.text import FreeText
from widedeep.column_kinds.vocabulary import Vocabulary

KINDS: tuple[type[Column], ...] = (Numeric, Bucketized, Vocabulary, Hashed, Identity, DatePart, FreeText, Crossed)
