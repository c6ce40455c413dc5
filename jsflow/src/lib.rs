//! JsFlow, Roost's language for streaming tasks.
