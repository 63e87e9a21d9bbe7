"""Pictures, RAW files and video: bytes to arrays with their metadata, and back."""
