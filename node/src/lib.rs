//! Roost's node: store sockets, HTTP front, gate, shipper and task host.
