// Package script owns everything that is stored in Redis or sent to it: the Lua programs, the
// names of keys, and the encoding of operations, answers and records. It does no I/O.
package script
