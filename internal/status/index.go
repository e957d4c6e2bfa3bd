package status

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// scanLimit is the length up to which a scan beats building a map.
const scanLimit = 24

// Index finds conditions by type, in constant time however long the list is.
type Index struct {
	list     []metav1.Condition
	position map[string]int
}

// NewIndex indexes list, which must not change afterwards.
func NewIndex(list []metav1.Condition) Index {
	index := Index{list: list}
	if len(list) > scanLimit {
		index.position = make(map[string]int, len(list))
		for i := len(list) - 1; i >= 0; i-- {
			index.position[list[i].Type] = i
		}
	}
	return index
}

// Find returns the condition of the given type, or the zero Condition.
func (x Index) Find(conditionType string) metav1.Condition {
	if x.position != nil {
		if i, ok := x.position[conditionType]; ok {
			return x.list[i]
		}
		return metav1.Condition{}
	}
	for i := range x.list {
		if x.list[i].Type == conditionType {
			return x.list[i]
		}
	}
	return metav1.Condition{}
}
