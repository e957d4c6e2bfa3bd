// Package feed opens, scopes, resumes and closes every watch that the library makes itself.
//
// A feed is a client-go Reflector for one [Scope] of one kind. A [Group] has the feeds of a kind, and tells its
// listeners what they show. Call [Group.Cover] before a read, and the listener hears of every later change.
//
// A feed that breaks tries again with backoff, and then lists afresh. Meanwhile its listeners keep what they know.
package feed
