"""Users' tables of ratings in, checked values out."""

from jaxdial.ratings.reader import Ratings, read_ratings

__all__ = ["Ratings", "read_ratings"]
