"""Small, readable classifiers, fitted to the measure that they are judged on."""
