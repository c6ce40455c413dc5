# frozen_string_literal: true

require 'json'
require 'socket'

# A shop that keeps the login and the cart in the session, beside the manual's endpoints.
module App
  def self.call(env)
    request = Rack::Request.new(env)
    route = request.path_info.delete_prefix('/')
    return endpoint_of_the_manual(route).call(env) if File.exist?("#{route}.rb")

    session = request.session
    change(session, route, request.params)
    [200, {}, [JSON.generate(name: session['name'], cart: session['cart'] || [])]]
  end

  def self.change(session, route, params)
    case route
    when 'login'
      session.update('name' => params['name'], 'cart' => [])
      session.options[:renew] = true
    when 'add' then add(session, params)
    when 'logout'
      session.clear
      session.options[:drop] = true
    end
  end

  def self.add(session, params)
    session['cart'] = [*session['cart'], params['item']]
    # The session has been read, and is saved once the test closes this connection.
    UNIXSocket.open(params['hold'], &:read) if params['hold']
  end

  def self.endpoint_of_the_manual(name)
    require_relative name
    Object.const_get(name.capitalize)
  end
end
