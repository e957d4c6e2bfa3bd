package conditionkey

import (
	"fmt"
	"strconv"
)

// Of returns a key that two conditions share only if they give the same verdict
// on every object. Conditions built from the same arguments share one. ok is
// false if c is nil or holds, at any depth, a user's function or type.
//
// A condition's String is no such key: Field("a", "b|c") and Field("a", "b", "c")
// print alike.
func Of(c fmt.Stringer) (key string, ok bool) {
	builtIn, ok := c.(BuiltIn)
	if !ok {
		return "", false
	}
	text := builtIn.Key()
	return string(text), text != None
}

// Key identifies what a condition asks of an object.
type Key string

// None is the Key of a condition that holds a user's function or type.
const None Key = ""

// BuiltIn is a condition of this module. A user's type cannot implement it, as
// it cannot name Key, and does not gain it by embedding a condition.Condition.
type BuiltIn interface {
	Key() Key
}

// New returns the Key of a condition with this name and these arguments. Each
// argument follows its length, so no text can pass for two arguments.
func New(name string, arguments ...string) Key {
	key := append(make([]byte, 0, 128), name...)
	for _, argument := range arguments {
		key = append(key, ' ')
		key = strconv.AppendInt(key, int64(len(argument)), 10)
		key = append(key, ':')
		key = append(key, argument...)
	}
	return Key(key)
}

// Combine returns the Key of a condition made of members, or None if one has no key.
func Combine[C fmt.Stringer](name string, members ...C) Key {
	keys := make([]string, 0, 8)
	for _, member := range members {
		key, ok := Of(member)
		if !ok {
			return None
		}
		keys = append(keys, key)
	}
	return New(name, keys...)
}

// PodReadiness is a condition of this module that can say whether it requires Pods to be Ready. The Key parameter
// only keeps users' types from implementing it.
type PodReadiness interface {
	AsksForReadyPods(Key) bool
}

// AsksForReadyPods reports whether c is met only by Pods that condition.Ready finds ready.
func AsksForReadyPods(c fmt.Stringer) bool {
	readiness, ok := c.(PodReadiness)
	return ok && readiness.AsksForReadyPods(None)
}
