// Package waits tests package waitfor against a real API server.
package waits
