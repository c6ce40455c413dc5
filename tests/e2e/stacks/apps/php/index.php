<?php

// A shop that keeps the login and the cart in the session. The manual's scripts lie beside it.

$route = ltrim(parse_url($_SERVER['REQUEST_URI'], PHP_URL_PATH), '/');
if (is_file("$route.php")) {
    require "$route.php";
    exit;
}

require 'session.php';

if ($route === 'login') {
    session_regenerate_id(true);
    $_SESSION = ['name' => $_GET['name'], 'cart' => []];
} elseif ($route === 'add') {
    $_SESSION['cart'][] = $_GET['item'];
} elseif ($route === 'logout') {
    $_SESSION = [];
    session_destroy();
}
echo json_encode(['name' => $_SESSION['name'] ?? null, 'cart' => $_SESSION['cart'] ?? []]);

if (isset($_GET['hold'])) {
    // A page that outgrows PHP's buffer is on its way before the session is saved.
    echo str_repeat(' ', 8192);
    // PHP saves it once the test closes this connection.
    fread(stream_socket_client("unix://{$_GET['hold']}"), 1);
}
