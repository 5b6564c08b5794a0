"""Users' tables of ratings in, checked values out."""

from jaxdial.ratings.directions import directed
from jaxdial.ratings.judged import read_judged
from jaxdial.ratings.judged_values import Judged
from jaxdial.ratings.reader import read_preferences, read_ratings, read_table
from jaxdial.ratings.request import Request, make_request
from jaxdial.ratings.values import Preferences, RatedQuestion, Ratings

__all__ = [
    "Judged",
    "Preferences",
    "RatedQuestion",
    "Ratings",
    "Request",
    "directed",
    "make_request",
    "read_judged",
    "read_preferences",
    "read_ratings",
    "read_table",
]
