"""All that follows the build. Reads summaries and profiles, never IR."""
