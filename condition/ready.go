package condition

// Ready is Met when the object's Ready condition is True.
func Ready() Condition { return Status("Ready", "True") }
