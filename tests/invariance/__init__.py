"""A finding, and the tier of its fix, depend on the syntax trees and the configuration alone."""
