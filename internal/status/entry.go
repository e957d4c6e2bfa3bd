package status

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// changeTimes are the fields in which some APIs want the time of an entry's last change.
var changeTimes = []string{"lastUpdateTime", "lastHeartbeatTime", "lastProbeTime"}

// entryLayout describes a condition struct that is not metav1.Condition.
type entryLayout struct {
	goType reflect.Type
	// These are index paths. They are nil for what the struct lacks.
	kind, status, reason, message []int
	generation, transition        []int
	// changeTimes has those that the struct has.
	changeTimes []string
	// missing is the first required field that the struct lacks.
	missing string
}

func entryLayoutOf(t reflect.Type) *entryLayout {
	e := &entryLayout{goType: t}
	text := func(name string) []int {
		field, ok := jsonField(t, name)
		if !ok || pointee(field.Type).Kind() != reflect.String {
			e.missing = cmp.Or(e.missing, name)
			return nil
		}
		return field.Index
	}
	e.kind, e.status, e.reason, e.message = text("type"), text("status"), text("reason"), text("message")
	if field, ok := jsonField(t, "observedGeneration"); ok && isInteger(field.Type) {
		e.generation = field.Index
	}
	if field, ok := jsonField(t, "lastTransitionTime"); ok {
		e.transition = field.Index
	}
	for _, name := range changeTimes {
		if _, ok := jsonField(t, name); ok {
			e.changeTimes = append(e.changeTimes, name)
		}
	}
	return e
}

func textAt(entry reflect.Value, path []int) string {
	if value := valueAt(entry, path); value.IsValid() {
		return value.String()
	}
	return ""
}

func (e *entryLayout) read(entry reflect.Value) metav1.Condition {
	c := metav1.Condition{
		Type: textAt(entry, e.kind), Status: metav1.ConditionStatus(textAt(entry, e.status)),
		Reason: textAt(entry, e.reason), Message: textAt(entry, e.message),
	}
	if value := valueAt(entry, e.generation); value.IsValid() {
		c.ObservedGeneration = value.Int()
	}
	if value := valueAt(entry, e.transition); value.IsValid() {
		// Whatever its Go type, it is a time in JSON. If not, it counts as unset.
		if encoded, err := json.Marshal(value.Addr().Interface()); err == nil {
			_ = c.LastTransitionTime.UnmarshalJSON(encoded)
		}
	}
	return c
}

// write returns a new entry that says c, with the other fields of old if that is valid.
// It goes through JSON, so the struct may wrap its times and strings as it likes.
func (e *entryLayout) write(old reflect.Value, c metav1.Condition, now time.Time) (reflect.Value, error) {
	var fields map[string]any
	if old.IsValid() {
		encoded, err := json.Marshal(old.Addr().Interface())
		if err == nil {
			err = utiljson.Unmarshal(encoded, &fields)
		}
		if err != nil {
			return old, fmt.Errorf("reading condition %q from a %s: %w", c.Type, e.goType, err)
		}
	}
	entry := reflect.New(e.goType)
	encoded, err := json.Marshal(entryFields(fields, c, e.changeTimes, now))
	if err == nil {
		err = json.Unmarshal(encoded, entry.Interface())
	}
	if err != nil {
		return old, fmt.Errorf("a %s cannot hold condition %q: %w", e.goType, c.Type, err)
	}
	return entry.Elem(), nil
}

// entryFields returns a copy of old, the JSON of an entry, that says c.
func entryFields(old map[string]any, c metav1.Condition, changeTimes []string, now time.Time) map[string]any {
	fields := map[string]any{}
	maps.Copy(fields, old)
	fields["type"], fields["status"], fields["reason"], fields["message"] = c.Type, string(c.Status), c.Reason, c.Message
	fields["lastTransitionTime"] = c.LastTransitionTime.ToUnstructured()
	delete(fields, "observedGeneration")
	if c.ObservedGeneration != 0 {
		fields["observedGeneration"] = c.ObservedGeneration
	}
	for _, name := range changeTimes {
		fields[name] = metav1.NewTime(now).ToUnstructured()
	}
	return fields
}
