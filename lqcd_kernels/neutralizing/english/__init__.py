"""The English that the default neutralizer needs: tokens, word classes, phrase patterns and a little grammar."""
