// Package expr builds conditions from CEL expressions over the object, which
// they call self. It is apart from package condition so that only its users
// link CEL.
package expr
