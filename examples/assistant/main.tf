variable "url" {
  type = string
}

variable "issuer" {
  type = string
}

variable "client_id" {
  type = string
}

variable "redirect_uri" {
  type = string
}

# Stands for the resources that would run app.py with this environment.
resource "terraform_data" "app" {
  input = {
    ISSUER       = var.issuer
    CLIENT_ID    = var.client_id
    REDIRECT_URI = var.redirect_uri
  }
}

output "url" {
  value = var.url
}

output "env" {
  value = join("\n", [for name, value in terraform_data.app.output : "${name}=${value}"])
}
