# frozen_string_literal: true

require 'rails'
require 'action_controller/railtie'

# Rails reads the manual's settings from config/environments/production.rb.
class Shop < Rails::Application
  config.root = __dir__
  config.eager_load = false
  config.secret_key_base = 'only for tests'
  config.logger = Logger.new($stderr)
  routes.append do
    %w[show login add logout fragment].each { |action| get action, to: "shop##{action}" }
  end
end

Shop.initialize!

# It keeps the login and the cart in the session.
class ShopController < ActionController::Base
  def show
    render json: { name: session[:name], cart: session[:cart] || [] }
  end

  def login
    reset_session
    session.update(name: params[:name], cart: [])
    show
  end

  def add
    session[:cart] = [*session[:cart], params[:item]]
    show
  end

  def logout
    reset_session
    show
  end

  def fragment
    render inline: '<% cache "banner", skip_digest: true do %><%= SecureRandom.uuid %><% end %>'
  end
end

run Shop
