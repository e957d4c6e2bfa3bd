package events

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Memory has what has been told about one owner, so that it is not told in every pass. The zero value has nothing.
type Memory struct {
	topics map[string]bool
	// kept has the objects that are left in place. It is true for those that were told of in teardown.
	kept map[objectID]bool
}

// ForgetKept has the object told of again when it is next left in place.
func (m *Memory) ForgetKept(kind schema.GroupKind, key client.ObjectKey) {
	delete(m.kept, objectID{kind, key})
}

// ForgetAllKept is ForgetKept for every object.
func (m *Memory) ForgetAllKept() { m.kept = nil }

// isNew reports true the first time that it is asked about a topic.
func (m *Memory) isNew(topic string) bool {
	wasTold := m.topics[topic]
	if m.topics == nil {
		m.topics = map[string]bool{}
	}
	m.topics[topic] = true
	return !wasTold
}

// isNewlyKept reports true the first time that it is asked about an object, and once more in teardown.
func (m *Memory) isNewlyKept(object objectID, isTeardown bool) bool {
	wasTeardown, wasTold := m.kept[object]
	if m.kept == nil {
		m.kept = map[objectID]bool{}
	}
	m.kept[object] = isTeardown
	return !wasTold || wasTeardown != isTeardown
}
