"""Running the chain on a picture of any size: analyse it once, then render any region."""
