// A shop that keeps the login and the cart in the session, beside the manual's handlers.

const net = require("node:net");
const express = require("express");

const app = express();
app.use(require("./sessions"));

function show(req, res) {
  res.json({ name: req.session?.name ?? null, cart: req.session?.cart ?? [] });
}

app.get("/show", show);

app.get("/login", (req, res, next) => {
  req.session.regenerate((error) => {
    if (error) return next(error);
    Object.assign(req.session, { name: req.query.name, cart: [] });
    show(req, res);
  });
});

app.get("/add", (req, res) => {
  req.session.cart = [...(req.session.cart ?? []), req.query.item];
  if (!req.query.hold) return show(req, res);
  // The session has been read, and is saved once the test closes this connection.
  net.connect(req.query.hold).on("close", () => show(req, res));
});

app.get("/logout", (req, res, next) => {
  req.session.destroy((error) => (error ? next(error) : show(req, res)));
});

app.get("/:name", (req, res, next) => require(`./${req.params.name}`)(req, res, next));

const [host, port] = process.argv.slice(2);
app.listen(port, host);
