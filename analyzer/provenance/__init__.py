"""What an experiment was built with and ran on: to repeat it, and to tell which runs to distrust."""
