"""The codecs and metadata of still pictures."""
