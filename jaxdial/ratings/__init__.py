"""Users' tables of ratings in, checked values out."""

from jaxdial.ratings.reader import Ratings, read_ratings
from jaxdial.ratings.table import Request

__all__ = ["Ratings", "Request", "read_ratings"]
