"""Calls from Asterisk: their audio over AudioSocket, their details and results over AMI."""
