"""Next-word suggestions and personalization. User history stays in memory and is never sent."""
