package view

import "strconv"

// Why an object cannot be judged, in the words that every condition uses.
const (
	NotFoundMessage     = "does not exist"
	MetadataOnlyMessage = "only its metadata was read: pass a typed or unstructured object, not a PartialObjectMetadata"
)

// StaleMessage says that a part of an object is [Value.Behind].
func StaleMessage(part string, observed, generation int64) string {
	return part + " is for generation " + strconv.FormatInt(observed, 10) + ", not yet " +
		strconv.FormatInt(generation, 10)
}
