//! Django, PHP, Rack, Rails and Express with their stock libraries, set up as the manual says.

mod atomicity;
mod crashes;
mod crowd;
mod hosts;
mod locality;
mod page;
mod restarts;
mod shop;
mod stack;
mod survival;
mod visitor;
