// Package view reads typed and unstructured objects alike, by JSON field name,
// without converting them. A rule written against it is written once.
package view
