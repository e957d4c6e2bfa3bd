package status

// shortTable is the length up to which a search costs less than the memory of a map is worth.
const shortTable = 32

// table is a map that keeps the order of insertion. Most owners have a few conditions, and
// there are many owners, so it is a plain list until it grows. The zero value is empty.
type table[K comparable, V any] struct {
	rows  []row[K, V]
	index map[K]int
}

type row[K comparable, V any] struct {
	key   K
	value V
}

// find returns nil if there is no such key. The pointer is good until the table next changes.
func (t *table[K, V]) find(key K) *V {
	if t.index != nil {
		if i, found := t.index[key]; found {
			return &t.rows[i].value
		}
		return nil
	}
	for i := range t.rows {
		if t.rows[i].key == key {
			return &t.rows[i].value
		}
	}
	return nil
}

func (t *table[K, V]) get(key K) (value V, found bool) {
	if held := t.find(key); held != nil {
		return *held, true
	}
	return value, false
}

// at is find, and adds a zero value if there is none.
func (t *table[K, V]) at(key K) *V {
	if held := t.find(key); held != nil {
		return held
	}
	t.rows = append(t.rows, row[K, V]{key: key})
	last := len(t.rows) - 1
	if t.index != nil {
		t.index[key] = last
	} else if last == shortTable {
		t.index = map[K]int{}
		for i := range t.rows {
			t.index[t.rows[i].key] = i
		}
	}
	return &t.rows[last].value
}

// reserveOne has a short table grow by no more than the key's row. It is for a table that lasts.
func (t *table[K, V]) reserveOne(key K) {
	if len(t.rows) == cap(t.rows) && t.index == nil && t.find(key) == nil {
		t.rows = append(make([]row[K, V], 0, len(t.rows)+1), t.rows...)
	}
}

// delete moves the last row to the place of the one that it removes.
func (t *table[K, V]) delete(key K) {
	held := t.find(key)
	if held == nil {
		return
	}
	last := len(t.rows) - 1
	i, isIndexed := t.index[key]
	if isIndexed {
		t.index[t.rows[last].key] = i
		delete(t.index, key)
	}
	for &t.rows[i].value != held {
		i++
	}
	t.rows[i], t.rows[last] = t.rows[last], row[K, V]{}
	t.rows = t.rows[:last]
}

func (t *table[K, V]) keys() []K {
	keys := make([]K, len(t.rows))
	for i := range t.rows {
		keys[i] = t.rows[i].key
	}
	return keys
}
