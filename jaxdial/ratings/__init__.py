"""Users' tables of ratings in, checked values out."""

from jaxdial.ratings.reader import read_preferences, read_ratings, read_table
from jaxdial.ratings.request import Request, make_request
from jaxdial.ratings.values import Preferences, Question, Ratings

__all__ = [
    "Preferences",
    "Question",
    "Ratings",
    "Request",
    "make_request",
    "read_preferences",
    "read_ratings",
    "read_table",
]
