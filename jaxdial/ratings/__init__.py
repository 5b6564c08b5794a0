"""Users' tables of ratings in, checked values out."""

from jaxdial.ratings.reader import Ratings, read_ratings
from jaxdial.ratings.request import Request, make_request

__all__ = ["Ratings", "Request", "make_request", "read_ratings"]
