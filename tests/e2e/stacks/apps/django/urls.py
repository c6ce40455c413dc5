"""A shop that keeps the login and the cart in the session, beside the manual's views."""

# ruff: noqa: ANN001, ANN201

import socket
from importlib import import_module
from uuid import uuid4

from django.core.cache import cache
from django.http import HttpResponse, JsonResponse
from django.template import engines
from django.urls import path


def show(request):
    session = request.session
    return JsonResponse({"name": session.get("name"), "cart": session.get("cart", [])})


def login(request):
    # `django.contrib.auth` treats the session in the same way, but needs a database.
    request.session.cycle_key()
    request.session.update({"name": request.GET["name"], "cart": []})
    return show(request)


def add(request):
    request.session["cart"] = [*request.session.get("cart", []), request.GET["item"]]
    if "hold" in request.GET:
        # The session has been read, and is saved once the test closes this connection.
        with socket.socket(socket.AF_UNIX) as hold:
            hold.connect(request.GET["hold"])
            hold.recv(1)
    return show(request)


def logout(request):
    request.session.flush()
    return show(request)


def named_cart(request):
    cache.set(f"cart:{request.headers['x-roost-user']}", ["hat"])
    return HttpResponse()


def fragment(request):
    template = "{% load cache %}{% cache 600 banner %}{{ text }}{% endcache %}"
    return HttpResponse(engines["django"].from_string(template).render({"text": uuid4()}))


def view_of_the_manual(request, name):
    return getattr(import_module(name), name)(request)


urlpatterns = [
    *(path(view.__name__, view) for view in (show, login, add, logout, named_cart, fragment)),
    path("<name>", view_of_the_manual),
]
